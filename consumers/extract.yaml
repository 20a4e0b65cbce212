# Grades an invoice extractor. Run it with: streamgrade consume --config consumers/extract.yaml
task: extract

# The column that joins --gold and --pred tables.
id_field: doc_id

# Decides only what has two readings, such as 1.250 and 03/04/2026.
locale: en_IN
locales:
  by: vendor_name
  values: {Acme Inc: en_US, Müller GmbH: de_DE}

# For each field that has no costs of its own.
costs: {missing: 1, wrong: 3, hallucinated: 3}

fields:
  vendor_name: text
  invoice_number: identifier
  invoice_date: date
  # A wrong or hallucinated value in a critical field pages.
  total: {type: money, critical: true, costs: {missing: 2, wrong: 100, hallucinated: 100}}
  tax_amount: {type: money, costs: {missing: 2, wrong: 60, hallucinated: 60}}
  # So does a forbidden cell: [gold, predicted].
  route: {type: label, forbidden: [[reject, approve]]}
