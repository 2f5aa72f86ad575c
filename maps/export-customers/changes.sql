-- What the application does. It knows nothing of Syncpoint.
UPDATE customers SET name = 'Harbour Supplies Ltd' WHERE id = 1;
UPDATE customers SET name = 'Harbour Marine Supplies Ltd' WHERE id = 1;
INSERT INTO customers VALUES (4, 10, 'south', 'Station Road Garage');
DELETE FROM customers WHERE id = 3;
