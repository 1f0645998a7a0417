"""The published methods that emitprint is compared with. docs/comparators.md describes them."""
