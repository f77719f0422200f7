-- `typed` has a column of every value type. Row 2 is NULL in each, and row 3 holds zero and empty values.
CREATE TABLE typed (
  id INT PRIMARY KEY, c_integer BIGINT, c_unsigned BIGINT UNSIGNED, c_zerofill INT(5) ZEROFILL, c_bit BIT(9),
  c_year YEAR, c_decimal DECIMAL(8,2), c_float FLOAT, c_double DOUBLE, c_text VARCHAR(40),
  c_latin1 VARCHAR(9) CHARACTER SET latin1 COLLATE latin1_bin, c_enum ENUM('b','a'), c_set SET('x','y'),
  c_json JSON, c_binary VARBINARY(16), c_geometry GEOMETRY, c_date DATE, c_time TIME(3),
  c_datetime DATETIME(3), c_timestamp TIMESTAMP(6) NULL) COLLATE utf8mb4_bin;
INSERT INTO typed VALUES
  (1, -7, 18446744073709551615, 42, 257, 2020, 9.50, 0.1, 1e20, '精选 "1"', 'é', 'a', 'x,y', '{"a": [1.5]}',
   X'00112233445566778899AABBCCDDEEFF', POINT(1, 2), '2020-01-31', '-838:59:58.5', '2020-01-31 08:00:00.5',
   '2020-01-31 00:00:00'),
  (3, 0, 0, 0, 0, 0, 0, 0, 0, '', '', 'b', '', '[]', '', POINT(0, 0), '0000-00-00', '00:00:00',
   '0000-00-00 00:00:00', '1970-01-01 00:00:01');
INSERT INTO typed (id) VALUES (2);
CREATE TABLE typed_key COLLATE utf8mb4_bin AS SELECT * FROM typed WHERE id <> 2;
CREATE TABLE child (id INT PRIMARY KEY, typed_id INT, name VARCHAR(40), created DATE, score DOUBLE,
                    KEY (typed_id), KEY (name)) COLLATE utf8mb4_bin;
INSERT INTO child VALUES (1, 1, 'yes', '2020-01-02', 0.5), (2, 1, 'yes', '2020-01-01', 1.5),
                         (3, 1, ' +007 ', NULL, NULL), (4, 3, '', '2020-01-03', 2);
CREATE TABLE pair (typed_id INT, name VARCHAR(40), amount INT, PRIMARY KEY (typed_id, name))
  COLLATE utf8mb4_bin;
INSERT INTO pair VALUES (1, 'yes', 10), (1, 'no', 20), (3, '', 30);
CREATE TABLE keyless (typed_id INT, name VARCHAR(40), amount INT, score FLOAT, KEY (typed_id))
  COLLATE utf8mb4_bin;
INSERT INTO keyless VALUES (1, 'b', 1, 0.5), (1, 'a', 2, 0.25), (1, 'a', 2, 0.25);
