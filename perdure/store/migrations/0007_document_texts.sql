-- One reading of a document. Its runs share it, and it lasts until the last of them is deleted.
CREATE TABLE document_texts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    text text COMPRESSION lz4 NOT NULL
);

ALTER TABLE documents
    ADD text_id bigint,
    ADD original bytea COMPRESSION lz4,  -- As uploaded. Release 0.1 did not keep it.
    ADD reader integer NOT NULL DEFAULT 1,  -- The version of the readers that made the text.
    ADD awaits_ocr boolean NOT NULL DEFAULT false,  -- It has scans, and OCR could not be had.
    ADD pages integer,
    ADD warnings text[] NOT NULL DEFAULT '{}';

UPDATE documents SET
    text_id = nextval(pg_get_serial_sequence('document_texts', 'id')),
    pages = nullif(length(text) - length(replace(text, E'\f', '')) + 1, 1),
    warnings = CASE WHEN name ~* '\.(pdf|docx|html?|csv|tsv|rtf|eml)$' THEN ARRAY[
        'An earlier version read this file, and may have lost symbols, table layout or scanned '
        'pages. Upload it again.'] ELSE '{}' END;
INSERT INTO document_texts OVERRIDING SYSTEM VALUE SELECT text_id, text FROM documents;

ALTER TABLE documents
    DROP text,
    ALTER text_id SET NOT NULL,
    ADD FOREIGN KEY (text_id) REFERENCES document_texts;
CREATE UNIQUE INDEX documents_by_text ON documents (text_id);

-- A web page has its own text. A document's source points at the shared one.
ALTER TABLE sources
    ALTER text DROP NOT NULL,
    ADD text_id bigint REFERENCES document_texts,
    ADD warnings text[] NOT NULL DEFAULT '{}',
    ADD CHECK ((text IS NULL) <> (text_id IS NULL));
CREATE INDEX sources_by_text ON sources (text_id) WHERE text_id IS NOT NULL;

UPDATE sources SET text = NULL, text_id = texts.id
FROM documents JOIN document_texts texts ON texts.id = documents.text_id
WHERE sources.key = 'document:' || documents.id AND sources.text = texts.text;

ALTER TABLE passages ADD heading text NOT NULL DEFAULT '', ADD header text NOT NULL DEFAULT '';

-- Indexes of the old format are of no more use. A document's next search builds its new one.
TRUNCATE document_indexes, document_passages, document_shards;
ALTER TABLE document_indexes ADD layout bytea NOT NULL;  -- Each passage's page and kind.
ALTER TABLE document_passages ADD heading text NOT NULL, ADD header text NOT NULL;
