-- A database as version 1 left it: entries processed, in error and new, and a change still in the log.
BEGIN TRANSACTION;
CREATE TABLE customers (id integer PRIMARY KEY, name text, partner text DEFAULT 'north', company_id integer DEFAULT 1, visits integer DEFAULT 0);
INSERT INTO "customers" VALUES(2,'c2','north',1,0);
INSERT INTO "customers" VALUES(3,'c3','north',1,0);
CREATE TABLE syncpoint_outbound_bundles (
    map text NOT NULL, company text NOT NULL, lane text NOT NULL, work text NOT NULL,
    last_id bigint NOT NULL, turn bigint NOT NULL, PRIMARY KEY (map, company, lane)
);
INSERT INTO "syncpoint_outbound_bundles" VALUES('export','','bba35ef0c732b4439896265fb5e5f4e2','ed64567f656e4e83a96e35103541e72d',2,0);
CREATE TABLE syncpoint_outbound_entries (
    map text NOT NULL, id bigint NOT NULL, event text NOT NULL, locator text NOT NULL,
    company text, changed_at bigint NOT NULL, tries integer NOT NULL DEFAULT 0, reason text,
    record text NOT NULL, lane text NOT NULL, last_values text,
    failed_in text, PRIMARY KEY (map, id), UNIQUE (record, event)
);
INSERT INTO "syncpoint_outbound_entries" VALUES('export',2,'insert','NULL,NULL,2',NULL,1798697938156,1,'export.yaml:12:3: api:customers refused it: POST /customers was answered with 422 Unprocessable Entity: no (entry 2 of db:customers).','6aab8ac8029e6c2bNULL,NULL,2','bba35ef0c732b4439896265fb5e5f4e2',NULL,'ed64567f656e4e83a96e35103541e72d');
INSERT INTO "syncpoint_outbound_entries" VALUES('export',3,'insert','NULL,NULL,3',NULL,1798697938452,0,NULL,'6aab8ac8029e6c2bNULL,NULL,3','bba35ef0c732b4439896265fb5e5f4e2',NULL,NULL);
CREATE TABLE syncpoint_outbound_log (
    seq INTEGER PRIMARY KEY,
    map text NOT NULL, event text NOT NULL, locator text NOT NULL,
    last_values text, changed_at bigint NOT NULL DEFAULT (CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER))
);
INSERT INTO "syncpoint_outbound_log" VALUES(1,'export','delete','NULL,NULL,1','6964,6e616d65,706172746e6572,636f6d70616e795f6964,766973697473;1,T6331,T6E6F727468,1,0',1798697938525);
CREATE TABLE syncpoint_outbound_maps (
    map text PRIMARY KEY, version integer NOT NULL, definition text NOT NULL,
    last_id bigint NOT NULL DEFAULT 0
);
INSERT INTO "syncpoint_outbound_maps" VALUES('export',1,'{"table": "customers", "key": ["id"], "events": ["delete", "insert", "update"], "columns": null, "children": [], "company": null, "bundle_by": null}',3);
CREATE TABLE syncpoint_outbound_processed (
    map text NOT NULL, id bigint NOT NULL, event text NOT NULL, locator text NOT NULL,
    company text, changed_at bigint NOT NULL, tries integer NOT NULL DEFAULT 0, reason text,
    processed_at bigint NOT NULL, PRIMARY KEY (map, processed_at, id)
);
INSERT INTO "syncpoint_outbound_processed" VALUES('export',1,'insert','NULL,NULL,1',NULL,1798697937152,1,NULL,1798697938083);
CREATE INDEX syncpoint_outbound_log_order ON syncpoint_outbound_log (map, seq);
CREATE INDEX syncpoint_outbound_entries_lane ON syncpoint_outbound_entries (lane, (id + 0));
CREATE INDEX syncpoint_outbound_entries_company ON syncpoint_outbound_entries (company, (id + 0)) WHERE company IS NOT NULL;
CREATE INDEX syncpoint_outbound_entries_failed ON syncpoint_outbound_entries (record) WHERE failed_in IS NOT NULL;
CREATE TRIGGER syncpoint_6aab8ac8029e6c2b_0_insert AFTER INSERT ON "customers"
BEGIN
    INSERT INTO syncpoint_outbound_log (map, event, locator, last_values)
    SELECT 'export', 'insert', 'NULL' || ',' || 'NULL' || ',' || CASE typeof(NEW."id") WHEN 'text' THEN 'T' || hex(NEW."id") ELSE quote(NEW."id") END, NULL;
END;
CREATE TRIGGER syncpoint_6aab8ac8029e6c2b_0_update AFTER UPDATE ON "customers"
WHEN NOT (OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id"))
BEGIN
    INSERT INTO syncpoint_outbound_log (map, event, locator, last_values)
    SELECT 'export', 'update', 'NULL' || ',' || 'NULL' || ',' || CASE typeof(NEW."id") WHEN 'text' THEN 'T' || hex(NEW."id") ELSE quote(NEW."id") END, NULL;
END;
CREATE TRIGGER syncpoint_6aab8ac8029e6c2b_0_move AFTER UPDATE ON "customers"
WHEN OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")
BEGIN
    INSERT INTO syncpoint_outbound_log (map, event, locator, last_values)
    SELECT 'export', 'delete', 'NULL' || ',' || 'NULL' || ',' || CASE typeof(OLD."id") WHEN 'text' THEN 'T' || hex(OLD."id") ELSE quote(OLD."id") END, '6964,6e616d65,706172746e6572,636f6d70616e795f6964,766973697473;' || CASE typeof(OLD."id") WHEN 'text' THEN 'T' || hex(OLD."id") ELSE quote(OLD."id") END || ',' || CASE typeof(OLD."name") WHEN 'text' THEN 'T' || hex(OLD."name") ELSE quote(OLD."name") END || ',' || CASE typeof(OLD."partner") WHEN 'text' THEN 'T' || hex(OLD."partner") ELSE quote(OLD."partner") END || ',' || CASE typeof(OLD."company_id") WHEN 'text' THEN 'T' || hex(OLD."company_id") ELSE quote(OLD."company_id") END || ',' || CASE typeof(OLD."visits") WHEN 'text' THEN 'T' || hex(OLD."visits") ELSE quote(OLD."visits") END;
    INSERT INTO syncpoint_outbound_log (map, event, locator, last_values)
    SELECT 'export', 'insert', 'NULL' || ',' || 'NULL' || ',' || CASE typeof(NEW."id") WHEN 'text' THEN 'T' || hex(NEW."id") ELSE quote(NEW."id") END, NULL;
END;
CREATE TRIGGER syncpoint_6aab8ac8029e6c2b_0_delete AFTER DELETE ON "customers"
BEGIN
    INSERT INTO syncpoint_outbound_log (map, event, locator, last_values)
    SELECT 'export', 'delete', 'NULL' || ',' || 'NULL' || ',' || CASE typeof(OLD."id") WHEN 'text' THEN 'T' || hex(OLD."id") ELSE quote(OLD."id") END, '6964,6e616d65,706172746e6572,636f6d70616e795f6964,766973697473;' || CASE typeof(OLD."id") WHEN 'text' THEN 'T' || hex(OLD."id") ELSE quote(OLD."id") END || ',' || CASE typeof(OLD."name") WHEN 'text' THEN 'T' || hex(OLD."name") ELSE quote(OLD."name") END || ',' || CASE typeof(OLD."partner") WHEN 'text' THEN 'T' || hex(OLD."partner") ELSE quote(OLD."partner") END || ',' || CASE typeof(OLD."company_id") WHEN 'text' THEN 'T' || hex(OLD."company_id") ELSE quote(OLD."company_id") END || ',' || CASE typeof(OLD."visits") WHEN 'text' THEN 'T' || hex(OLD."visits") ELSE quote(OLD."visits") END;
END;
CREATE TRIGGER syncpoint_6aab8ac8029e6c2b_0_insert_replace BEFORE INSERT ON "customers"
BEGIN
    INSERT INTO syncpoint_outbound_log (map, event, locator, last_values)
    SELECT 'export', 'rival', 'NULL' || ',' || 'NULL' || ',' || CASE typeof(t."id") WHEN 'text' THEN 'T' || hex(t."id") ELSE quote(t."id") END, '6964,6e616d65,706172746e6572,636f6d70616e795f6964,766973697473;' || CASE typeof(t."id") WHEN 'text' THEN 'T' || hex(t."id") ELSE quote(t."id") END || ',' || CASE typeof(t."name") WHEN 'text' THEN 'T' || hex(t."name") ELSE quote(t."name") END || ',' || CASE typeof(t."partner") WHEN 'text' THEN 'T' || hex(t."partner") ELSE quote(t."partner") END || ',' || CASE typeof(t."company_id") WHEN 'text' THEN 'T' || hex(t."company_id") ELSE quote(t."company_id") END || ',' || CASE typeof(t."visits") WHEN 'text' THEN 'T' || hex(t."visits") ELSE quote(t."visits") END
    FROM "customers" AS t WHERE t."id" = NEW."id" COLLATE "BINARY" AND (t."id" IS NOT NEW."id" COLLATE BINARY OR typeof(t."id") <> typeof(NEW."id"));
END;
CREATE TRIGGER syncpoint_6aab8ac8029e6c2b_0_update_replace BEFORE UPDATE ON "customers"
WHEN OLD."id" IS NOT NEW."id" COLLATE BINARY OR typeof(OLD."id") <> typeof(NEW."id")
BEGIN
    INSERT INTO syncpoint_outbound_log (map, event, locator, last_values)
    SELECT 'export', 'rival', 'NULL' || ',' || 'NULL' || ',' || CASE typeof(t."id") WHEN 'text' THEN 'T' || hex(t."id") ELSE quote(t."id") END, '6964,6e616d65,706172746e6572,636f6d70616e795f6964,766973697473;' || CASE typeof(t."id") WHEN 'text' THEN 'T' || hex(t."id") ELSE quote(t."id") END || ',' || CASE typeof(t."name") WHEN 'text' THEN 'T' || hex(t."name") ELSE quote(t."name") END || ',' || CASE typeof(t."partner") WHEN 'text' THEN 'T' || hex(t."partner") ELSE quote(t."partner") END || ',' || CASE typeof(t."company_id") WHEN 'text' THEN 'T' || hex(t."company_id") ELSE quote(t."company_id") END || ',' || CASE typeof(t."visits") WHEN 'text' THEN 'T' || hex(t."visits") ELSE quote(t."visits") END
    FROM "customers" AS t WHERE t."id" = NEW."id" COLLATE "BINARY" AND (t."id" IS NOT NEW."id" COLLATE BINARY OR typeof(t."id") <> typeof(NEW."id")) AND (t."id" IS NOT OLD."id" COLLATE BINARY OR typeof(t."id") <> typeof(OLD."id"));
END;
COMMIT;
