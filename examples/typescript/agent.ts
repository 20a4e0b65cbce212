// A small matching agent that records its trials over HTTP. The payments are synthetic.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const { STREAMGRADE_URL = "http://127.0.0.1:9787", STREAMGRADE_TOKEN } = process.env;

type Payment = { id: string; amountMinor: number; currency: string; remittance: string };
type Call = { name: string; args: unknown };

/** Resolves once the records are durable. Each attempt sends the same body, which counts once. */
async function send(records: object[]): Promise<void> {
  const body = JSON.stringify(records);
  const headers = new Headers({ "Content-Type": "application/json" });
  if (STREAMGRADE_TOKEN) headers.set("Authorization", `Bearer ${STREAMGRADE_TOKEN}`);
  for (let attempt = 1; ; attempt++) {
    const request = { method: "POST", headers, body, signal: AbortSignal.timeout(30_000) };
    const answer = await fetch(`${STREAMGRADE_URL}/v1/records`, request).catch(() => undefined);
    const said = answer ? await answer.text() : `no answer from ${STREAMGRADE_URL}`;
    if (answer?.ok) return;
    const mayPass = !answer || [408, 429].includes(answer.status) || answer.status >= 500;
    if (!mayPass || attempt === 6) throw new Error(`streamgrade: ${said}`);
    console.error(`Trying again: ${said}`);
    await sleep(1000 * (Number(answer?.headers.get("Retry-After")) || attempt));
  }
}

/** Your agent goes here. This one believes any invoice number that it sees. */
function decide(payment: Payment, calls: Call[]): object {
  const invoiceId = payment.remittance.match(/INV-\d+/)?.[0];
  calls.push({ name: "search_invoices", args: { reference: invoiceId ?? payment.remittance } });
  if (!invoiceId) {
    return { action: "escalate", reasonTags: ["no-reference"], explanation: "No invoice named." };
  }
  const allocations = [{ invoiceId, amountMinor: payment.amountMinor }];
  return { action: "match", allocations, confidence: 0.95, explanation: "The payer named it." };
}

const payments: Payment[] = [
  { id: "pay-1", amountMinor: 125000, currency: "EUR", remittance: "INV-2201" },
  { id: "pay-2", amountMinor: 48000, currency: "EUR", remittance: "INV-2210, thanks" },
  { id: "pay-3", amountMinor: 9900, currency: "EUR", remittance: "March" },
];
for (const payment of payments) {
  const calls: Call[] = [];
  const started = performance.now();
  const final = decide(payment, calls);
  const latencyMs = performance.now() - started;
  await send([
    { id: payment.id, payment },
    { caseId: payment.id, trialId: randomUUID(), run: "typescript", calls, final, latencyMs },
  ]);
}

// Days later, from whatever learns how each payment was really booked:
const booked = (invoiceId: string, amountMinor: number) => ({
  kind: "match",
  allocations: [{ invoiceId, amountMinor }],
});
const at = new Date().toISOString();
await send([
  { caseId: "pay-1", at, expected: booked("INV-2201", 125000) },
  { caseId: "pay-2", at, expected: booked("INV-2120", 48000) },
  { caseId: "pay-3", at, expected: { kind: "escalate", reasonTags: ["no-reference"] } },
]);
console.log(`Recorded ${payments.length} trials and their labels.`);
