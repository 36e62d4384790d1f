CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, item TEXT, price REAL);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 600000)
INSERT INTO orders SELECT i, i * 7919 % 50021, printf('item-%x', i * 104729 % 999983), i % 977 / 7.0 FROM n;
CREATE INDEX by_customer ON orders(customer);
CREATE INDEX by_item ON orders(item);
SELECT count(*) FROM (SELECT customer, sum(price), group_concat(item) FROM orders GROUP BY customer);
SELECT count(*) FROM orders a JOIN orders b ON a.item = b.item WHERE a.item LIKE '%a%';
SELECT max(rank) FROM (SELECT rank() OVER (PARTITION BY customer ORDER BY price) AS rank FROM orders);
UPDATE orders SET price = price * 2, item = upper(item) WHERE customer % 5 = 0;
