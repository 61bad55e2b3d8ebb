-- A made-up bicycle shop. Amounts are in euros.
CREATE TABLE sales (year INTEGER, region TEXT, product TEXT, amount INTEGER);
INSERT INTO sales VALUES
  (2024, 'North', 'bicycles', 301000), (2024, 'North', 'repairs', 64000),
  (2024, 'South', 'bicycles', 352000), (2024, 'South', 'repairs', 58000),
  (2024, 'West', 'bicycles', 214000), (2024, 'West', 'repairs', 41000),
  (2025, 'North', 'bicycles', 412000), (2025, 'North', 'repairs', 88000),
  (2025, 'South', 'bicycles', 365000), (2025, 'South', 'repairs', 61000),
  (2025, 'West', 'bicycles', 262000), (2025, 'West', 'repairs', 52000);
