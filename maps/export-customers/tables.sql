CREATE TABLE customers (
    id integer PRIMARY KEY,
    company_id integer NOT NULL,
    partner text NOT NULL,
    name text NOT NULL
);

INSERT INTO customers VALUES
    (1, 10, 'north', 'Harbour Supplies'),
    (2, 10, 'south', 'Mill Lane Bakery'),
    (3, 20, 'west', 'Orchard Tools');
