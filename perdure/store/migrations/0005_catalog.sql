-- The sample data that db_query reads, in a schema of its own so that a login can see just this.
CREATE SCHEMA perdure_catalog;

CREATE TABLE perdure_catalog.products (
    id integer PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    name text NOT NULL UNIQUE,
    category text NOT NULL,
    price numeric(10, 2) NOT NULL,
    in_stock boolean NOT NULL
);
COMMENT ON TABLE perdure_catalog.products IS
    'the catalog; category is books, electronics, furniture, kitchen or office; price is in USD';

INSERT INTO perdure_catalog.products (name, category, price, in_stock) VALUES
    ('The Pragmatic Programmer', 'books', 42.50, true),
    ('Clean Code', 'books', 33.99, true),
    ('Designing Data-Intensive Applications', 'books', 47.99, true),
    ('The Mythical Man-Month', 'books', 27.95, false),
    ('Refactoring', 'books', 44.99, true),
    ('Introduction to Algorithms', 'books', 89.00, true),
    ('Site Reliability Engineering', 'books', 38.49, false),
    ('Fluent Python', 'books', 54.99, true),
    ('USB-C Hub', 'electronics', 39.99, false),
    ('Wireless Mouse', 'electronics', 24.99, true),
    ('Mechanical Keyboard', 'electronics', 89.99, true),
    ('27-inch Monitor', 'electronics', 279.00, true),
    ('Noise-Cancelling Headphones', 'electronics', 199.99, true),
    ('Webcam', 'electronics', 59.99, false),
    ('Portable SSD', 'electronics', 109.99, true),
    ('HDMI Cable', 'electronics', 9.99, true),
    ('Standing Desk', 'furniture', 449.00, true),
    ('Ergonomic Chair', 'furniture', 329.00, true),
    ('Filing Cabinet', 'furniture', 119.00, false),
    ('Desk Lamp', 'furniture', 34.50, true),
    ('Monitor Arm', 'furniture', 74.99, true),
    ('Footrest', 'furniture', 29.99, true),
    ('French Press', 'kitchen', 27.99, true),
    ('Electric Kettle', 'kitchen', 44.00, true),
    ('Coffee Grinder', 'kitchen', 64.95, false),
    ('Travel Mug', 'kitchen', 18.50, true),
    ('Water Bottle', 'kitchen', 15.99, true),
    ('Chef''s Knife', 'kitchen', 52.00, true),
    ('Fountain Pen', 'office', 31.00, true),
    ('Whiteboard', 'office', 48.75, true),
    ('Sticky Notes', 'office', 4.49, true),
    ('Stapler', 'office', 11.25, true),
    ('Paper Shredder', 'office', 69.99, false),
    ('Desk Organizer', 'office', 21.99, true);

-- Roles belong to the whole cluster, so each database picks a name that no other will.
CREATE TABLE catalog_login (name text NOT NULL, password text NOT NULL);
INSERT INTO catalog_login
VALUES ('perdure_catalog_' || left(md5(gen_random_uuid()::text), 12), gen_random_uuid());
