CREATE TABLE orders (id int PRIMARY KEY, customer varchar(80) NOT NULL, total decimal(10, 2));
INSERT INTO orders VALUES (1, 'Mill Lane Bakery', 84.50), (2, 'Harbour Cycles', 19.00);
