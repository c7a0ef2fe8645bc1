CREATE TABLE shipments (id bigint PRIMARY KEY, order_id bigint NOT NULL, state text NOT NULL);
INSERT INTO shipments VALUES (10, 1, 'delivered'), (11, 1, 'packed');
