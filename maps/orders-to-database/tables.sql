CREATE TABLE customers (
    id      integer PRIMARY KEY,
    country text NOT NULL,
    vat     numeric(4, 3) NOT NULL
);

CREATE TABLE orders (
    id       text PRIMARY KEY,
    customer integer NOT NULL REFERENCES customers,
    country  text NOT NULL,
    status   text NOT NULL CHECK (status IN ('placed', 'paid', 'shipped', 'cancelled')),
    gross    numeric(10, 2) NOT NULL,
    changed  timestamptz NOT NULL
);

INSERT INTO customers VALUES
    (101, 'DE', 0.190), (102, 'FR', 0.200), (103, 'NL', 0.210), (104, 'FI', 0.255), (105, 'CH', 0.000);
