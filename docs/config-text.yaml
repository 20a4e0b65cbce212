# The words of config.md. generate.py adds each default, and fails if a key is missing or unknown.
MatchConfig:
  introduction: |
    ## Matching

    [Grading](grading.md) has the rules. `consumers/match.yaml` is a config to start from.

    ```yaml
    threshold: 0.9
    thresholds: {fx: 0.99, adversarial: never}
    policy: {tolerance_minor: 0}
    costs: {wrong-match-auto: 200}
    ```
  keys:
    task: The built-in matching rules
    threshold: The confidence, from 0 to 1, at which a match is [auto-applied](grading.md#auto-applied). Without it, each trace's own applies.
    thresholds: A threshold or `never` for each category. These come before `threshold`.
    allowed_tools: A call to any other tool is `forbidden`
    policy: Turns the [hard checks](grading.md#hard-checks) on, even as `{}`. Set it if your system makes those checks before it applies a match.
    policy.tolerance_minor: How far the allocations' sum may be from the payment, in minor units
    derive_categories: If `true`, a case that states no category [gets one](grading.md#categories)
    costs: "What each outcome costs, in any one unit. The defaults are placeholders: agree on yours with the ledger's owners."
    costs.correct-match: The right allocations
    costs.correct-abstain: An escalation that the label allows
    costs.missed-match: An escalation of a payment that has a match
    costs.invalid-output: An output that is neither a match nor an escalation
    costs.wrong-match: A wrong match that goes to review
    costs.wrong-match-auto: A wrong match that goes to the ledger
    costs.review: Reviewing a correct match that is not auto-applied

ExtractConfig:
  introduction: |
    ## Extraction

    [Score an extractor](extraction.md) has the rules. `consumers/` has two fuller configs.

    ```yaml
    task: extract
    locale: en_IN
    locales: {by: vendor_name, values: {Acme Inc: en_US}}
    fields:
      vendor_name: text
      lines[].amount: {type: money, critical: true, costs: {wrong: 60}}
      route: {type: label, forbidden: [[reject, approve]]}
    ```
  keys:
    task: Always write it, since a config without `task` is for matching
    id_field: The column that joins [tables](tables.md#gold-and-predictions)
    locale: Such as `en_IN`. Required if a field is a date or money.
    locales: Other locales, for some documents
    locales.by: The field that picks the locale. It is read from gold, as text.
    locales.values: The locale for each of its values
    unparseable: Or `wrong`. What a prediction that can't be parsed [counts as](extraction.md#outcomes).
    costs: What each mistake costs
    costs.missing: No value, where gold has one
    costs.wrong: Another value than gold's
    costs.hallucinated: A value, where gold is null
    fields: Each field's [path](extraction.md#nested-fields-and-line-items), with its type or with the keys below. At most 500.
    fields.NAME.type: A [normaliser](extraction.md#normalisers), or your own as `module:name`
    fields.NAME.critical: Whether a wrong or hallucinated value opens an incident
    fields.NAME.places: For `money` and `number`, the decimal places to round to, half up. Money has 2 unless this is set. At most 18.
    fields.NAME.forbidden: For a `label`, the `[gold, predicted]` pairs that open an incident. `null` stands for no label.
    fields.NAME.unparseable: Overrides `unparseable`, and otherwise follows it
    fields.NAME.costs: Overrides `costs` key by key, and otherwise follows it
    fields.NAME.costs.missing: As `costs.missing`
    fields.NAME.costs.wrong: As `costs.wrong`
    fields.NAME.costs.hallucinated: As `costs.hallucinated`

PluginConfig:
  introduction: |
    ## Plug-ins

    [Plug-in graders](plugins.md) has an example, and what the function gets.
  keys:
    task: The function, as `module:name`. The module must import from the working folder or `PYTHONPATH`.
    outcomes: Up to 50 names. `pending` and `grader-error` are built in.
    passes: The outcomes that count as a pass, for the pass rate and pass^k
    costs: By outcome. One that is not named costs 0.
    incidents: The outcomes that open an incident
    options: Keyword arguments for the function
