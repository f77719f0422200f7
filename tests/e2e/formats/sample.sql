-- The rows of the sample's run.
CREATE TABLE tag (id INT PRIMARY KEY, name VARCHAR(20)) COLLATE utf8mb4_bin;
CREATE TABLE item (id INT PRIMARY KEY, title VARCHAR(40), price DECIMAL(6,2), weight DOUBLE, made DATETIME,
                   stock INT UNSIGNED, tag_id INT) COLLATE utf8mb4_bin;
CREATE TABLE part (id INT PRIMARY KEY, item_id INT, name VARCHAR(20), KEY (item_id)) COLLATE utf8mb4_bin;
CREATE TABLE digit (n INT PRIMARY KEY);
INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
INSERT INTO tag VALUES (0, 'plain'), (1, '精选');
INSERT INTO item SELECT n, CONCAT('é "', n, '"'), n * 1.5, n / 8e0, '2020-01-31 08:00:00', 5, n % 3
  FROM (SELECT 10 * a.n + b.n + 1 n FROM digit a, digit b WHERE a.n < 4) numbers;
INSERT INTO part SELECT id, id DIV 2, CONCAT('part ', id) FROM item;

-- Published: 1 and 2 are in the feed file, and 3 is on the failed list.
UPDATE item SET title = 'published' WHERE id = 1;
DELETE FROM item WHERE id = 2;
UPDATE item SET stock = 0 WHERE id = 3;

-- Pending: 4 and 5 were resent to a paused feed. Only the queue knows of 5.
UPDATE item SET title = 'pending' WHERE id = 4;
