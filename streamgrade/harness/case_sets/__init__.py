"""Case sets: folders of cases under version control."""
