resources:
  db: ${DATABASE_URL:-sqlite:///shop.db}
