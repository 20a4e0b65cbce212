"""The facts that streamgrade stores, and their Avro encoding."""
