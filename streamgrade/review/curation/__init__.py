"""From live payments to the next version of a case set, under pseudonyms."""
