"""What standard errors and intervals need from an unpenalised fit."""
