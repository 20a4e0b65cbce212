# Grades nested invoices. Line items may come in any order.
task: extract
locale: en_US
fields:
  vendor.name: text
  vendor.iban: {type: identifier, critical: true}
  totals.gross: {type: money, costs: {wrong: 100, hallucinated: 100}}
  lines[].description: text
  lines[].quantity: number
  lines[].amount: {type: money, costs: {wrong: 20, hallucinated: 20}}
