"""From a fitted recipe to verdicts that name devices, and how good those verdicts are."""
