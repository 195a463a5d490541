CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, country TEXT);
INSERT INTO customers VALUES
  (1, 'Ada', 'NO'), (2, 'Bram', 'NL'), (3, 'Chidi', 'NG'), (4, 'Dagny', 'NO'), (5, 'Emre', 'TR'), (6, 'Femke', 'NL');

-- The shop's own rules, which the agent is not told: only paid orders are sales, and they count on the day of payment.
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, total INTEGER, status TEXT, ordered_on TEXT, paid_on TEXT);
INSERT INTO orders VALUES
  (1, 1, 120, 'paid', '2026-01-05', '2026-01-06'),
  (2, 1, 80, 'refunded', '2026-01-12', '2026-01-12'),
  (3, 2, 45, 'paid', '2026-01-30', '2026-02-02'),
  (4, 3, 310, 'paid', '2026-02-03', '2026-02-03'),
  (5, 4, 500, 'refunded', '2026-02-10', '2026-02-11'),
  (6, 4, 60, 'paid', '2026-02-27', '2026-03-01'),
  (7, 5, 150, 'paid', '2026-03-04', '2026-03-04'),
  (8, 2, 95, 'refunded', '2026-03-09', '2026-03-09'),
  (9, 6, 210, 'paid', '2026-03-30', '2026-04-02'),
  (10, 3, 35, 'refunded', '2026-04-07', '2026-04-07'),
  (11, 1, 75, 'paid', '2026-04-15', '2026-04-16'),
  (12, 5, 420, 'refunded', '2026-04-20', '2026-04-21'),
  (13, 6, 25, 'refunded', '2026-04-22', '2026-04-22'),
  (14, 2, 130, 'paid', '2026-04-25', '2026-04-25');
