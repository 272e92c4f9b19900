"""What every analysis shares: findings, persistence, temperature, slow drift, limits, sensors."""
