"""The accuracy and the speed of search; docs/search.md has their results."""
