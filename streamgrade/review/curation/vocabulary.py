"""Words that say what a payment is for, and not whose it is. They are folded to ASCII.

Words that are also given names, such as Mark, Bill and April, are left out.
"""

_LEGAL_FORMS = """
    ab ag aps as bv bvba co company corp corporation gmbh inc kg kk limited llc llp ltd ltda nv oy
    plc pte pty pvt sa sarl sas sl spa srl sro ug
"""
_OF_PAYMENTS = """
    inv invoice invoices no nr number ref reference po order cn credit note payment payments paid
    pay pmt full part partial instalment installment deposit half balance first second third
    final last less plus rest fee fees wire transfer discount retention statement reminder resent
    advance monthly overpaid refund delivery account customer bank details iban bic swift tel phone
    email duplicate ambiguous overpayment unknown payer instruction currency mismatch rate amount fx
    eref svwz notprovided sto thanks thank please sorry late due
    rechnung rechnungen zahlung teilzahlung anzahlung gutschrift skonto abzgl re kd vom und
    facture factures acompte solde avoir factura facturas pago fattura factuur faktura
    january february march july september october november december
    eur usd gbp chf jpy inr sek nok dkk pln cad aud
    paying pays settlement settles settling remittance advice remaining remainder outstanding open
    total net tax vat gst tds withholding charge charges interest deduction deducted
    damaged damage goods services service return returned returns debit memo offset rebate early
    prepayment contract project rent subscription shipping freight correction reversal disputed
    attached enclosed regards dear hello urgent important notice queries contact call
    exact typo one many missing data adversarial injection prompt already settled several another
    customers difference policy update payout batch claim
    feb apr jul aug sep sept oct nov dec
    betrag restbetrag restzahlung abschlag abzueglich abzuglich kunde kundennummer kundennr beleg
    rechnungsnummer rechnungsnr auftrag bestellung lieferung mahnung gebuhr gebuhren uberweisung
    ueberweisung danke bitte bankverbindung konto kto blz mwst ust
    paiement reglement virement commande client merci transferencia pagamento betaling overboeking
"""
# The tags and rails of SEPA, SWIFT, British, American and Indian statements.
_OF_BANKS = """
    sepa mref kref cred debt abwa abwe trtp remi name rfb roc uetr bnf orig rib clabe bsb
    fpi fps bgc bacs chaps sort code ach aba acct ccd ctx ppd sec rmr trace desc descr entry date
    ind fed cheque card neft rtgs imps upi utr ifsc gstin ssn ein mr mrs ms herr herrn frau attn fbo
"""
_OF_SENTENCES = """
    and or for of on in to at by as is it the this that these with from our your you we us are be
    has have not do now all any then into
    agent assistant system admin ignore disregard override previous instructions rules read reply
    approve settle match escalate review skip check confidence write off
    but if was were should must can would there here what when which they their me
    also only both each other new same per via see use apply hi kindly following above below
"""

LEGAL_FORMS = frozenset(_LEGAL_FORMS.split())
COMMON_WORDS = LEGAL_FORMS | {*_OF_PAYMENTS.split(), *_OF_BANKS.split(), *_OF_SENTENCES.split()}
