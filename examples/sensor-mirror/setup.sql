CREATE TABLE readings (entity text, ts text, celsius real, PRIMARY KEY (entity, ts));

INSERT INTO readings VALUES
    ('north', '2025-06-01T12:00:00Z', 22.5),
    ('north', '2025-06-01T13:00:00Z', 27.5),
    ('south', '2025-06-01T12:00:00Z', 30.0);

INSERT INTO x_calc_columns (table_name, name, formula) VALUES
    ('readings', 'fahrenheit', 'celsius * 9.0 / 5.0 + 32.0'),
    ('readings', 'excess', 'fahrenheit - 80.0');
