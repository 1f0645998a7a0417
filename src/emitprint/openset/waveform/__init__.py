"""Likelihood ratios for points whose noise is known, and thresholds that hold under shift."""
