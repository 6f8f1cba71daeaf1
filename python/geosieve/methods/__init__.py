"""The detection methods: adapters from prepared data to a model, and from its output to scores."""
