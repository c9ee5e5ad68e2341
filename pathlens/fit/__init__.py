"""Loss models: fitting, selection and export."""
