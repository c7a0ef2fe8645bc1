-- The demo's shop: generated data, and a procedure that does one moment's business.

CREATE TYPE order_state AS ENUM ('placed', 'paid', 'shipped');

CREATE TABLE customers (
    id    integer PRIMARY KEY,
    name  text NOT NULL,
    tags  text[],
    spent numeric(12, 2) NOT NULL DEFAULT 0
);

CREATE TABLE products (
    id      integer PRIMARY KEY,
    price   numeric(8, 2) NOT NULL,
    stock   integer NOT NULL,
    details jsonb
);

CREATE TABLE orders (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer  integer NOT NULL,
    product   integer NOT NULL,
    state     order_state NOT NULL DEFAULT 'placed',
    placed_at timestamptz NOT NULL DEFAULT now()
);

INSERT INTO customers (id, name, tags)
SELECT g, (ARRAY['Amara', 'Björn', 'Chloé', 'Daichi'])[1 + g % 4] || ' ' || g,
       CASE WHEN g % 5 = 0 THEN ARRAY['newsletter', 'trade'] END
FROM generate_series(1, 20000) g;

INSERT INTO products
SELECT g, 1 + random() * 200, 1000, jsonb_build_object('weight_g', g * 7 % 900)
FROM generate_series(1, 1000) g;

INSERT INTO orders (customer, product, state, placed_at)
SELECT 1 + g % 20000, 1 + g % 1000, 'paid', now() - g * interval '1 minute'
FROM generate_series(1, 300000) g;

ANALYZE;

CREATE PROCEDURE trade() LANGUAGE plpgsql AS $$
DECLARE
    buyer integer := 1 + floor(random() * 20000);
    item integer := 1 + floor(random() * 1000);
    earlier bigint := 1 + floor(random() * 300000);
    cost numeric;
BEGIN
    INSERT INTO orders (customer, product) VALUES (buyer, item);
    UPDATE products SET stock = stock - 1 WHERE id = item RETURNING price INTO cost;
    UPDATE customers SET spent = spent + cost WHERE id = buyer;
    IF random() < 0.8 THEN
        UPDATE orders SET state = 'shipped' WHERE id = earlier;
    ELSE
        DELETE FROM orders WHERE id = earlier;
    END IF;
END
$$;
