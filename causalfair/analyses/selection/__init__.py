"""Whether selection into the data breaks ignorability, and with it counterfactual fairness."""
