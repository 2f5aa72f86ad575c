-- The state at format 1, for SQLite and PostgreSQL alike. BYTES('...') stands for the text's UTF-8.
CREATE TABLE syncpoint_format (version INTEGER PRIMARY KEY);
CREATE TABLE syncpoint_tries ( map TEXT NOT NULL, card TEXT NOT NULL, message TEXT NOT NULL, used INTEGER NOT NULL, deaths INTEGER NOT NULL, condemned INTEGER NOT NULL, reason TEXT NOT NULL, updated DOUBLE PRECISION NOT NULL, PRIMARY KEY (map, card, message));
CREATE INDEX syncpoint_tries_by_age ON syncpoint_tries (updated);
CREATE TABLE syncpoint_counters ( map TEXT NOT NULL, name TEXT NOT NULL, value BIGINT NOT NULL, PRIMARY KEY (map, name));
CREATE TABLE syncpoint_runs ( map TEXT NOT NULL, started DOUBLE PRECISION NOT NULL, run TEXT NOT NULL, report BYTEA NOT NULL, PRIMARY KEY (map, started, run));
CREATE TABLE syncpoint_records (key BYTEA PRIMARY KEY, value BYTEA NOT NULL);
CREATE TABLE syncpoint_calls ( txn TEXT PRIMARY KEY, owner TEXT NOT NULL, holder TEXT NOT NULL, state TEXT NOT NULL, parent TEXT NOT NULL, due DOUBLE PRECISION NOT NULL, details BYTEA NOT NULL);
CREATE INDEX syncpoint_calls_by_owner ON syncpoint_calls (owner, parent);
CREATE TABLE syncpoint_covered ( owner TEXT NOT NULL, item TEXT NOT NULL, txn TEXT NOT NULL, committed INTEGER NOT NULL, expires DOUBLE PRECISION NOT NULL, reply BYTEA NOT NULL, PRIMARY KEY (owner, item, txn));
CREATE INDEX syncpoint_covered_by_txn ON syncpoint_covered (txn);
CREATE INDEX syncpoint_covered_by_age ON syncpoint_covered (owner, expires);
CREATE TABLE syncpoint_served ( service TEXT NOT NULL, txn TEXT NOT NULL, state TEXT NOT NULL, caller TEXT NOT NULL, holder TEXT NOT NULL, began DOUBLE PRECISION NOT NULL, expires DOUBLE PRECISION NOT NULL, reason TEXT NOT NULL, PRIMARY KEY (service, txn));
CREATE INDEX syncpoint_served_by_state ON syncpoint_served (service, state, expires);
CREATE TABLE syncpoint_requests ( service TEXT NOT NULL, txn TEXT NOT NULL, request TEXT NOT NULL, turn BIGINT NOT NULL, answer BYTEA NOT NULL, messages INTEGER NOT NULL, work BYTEA NOT NULL, PRIMARY KEY (service, txn, request));
INSERT INTO syncpoint_format VALUES (1);
INSERT INTO syncpoint_tries VALUES ('pay/eu', 'orders', '5d41402abc4b2a76b9719d911017c592', 2, 1, 1, 'it is broken', 4102444800);
INSERT INTO syncpoint_counters VALUES ('pay/eu', 'rejected:orders', 7), ('pay/eu', 'last scheduled start', 1767225600000);
INSERT INTO syncpoint_runs VALUES ('pay/eu', 1767225600, '20260101T000000-0a1b2c3d', BYTES('[1,{"map":"pay/eu","status":"ok","bursts":1,"inputs":{"orders":{"read":3,"committed":3,"filtered":0,"rejected":0,"rolled_back":0,"bytes":24}},"outputs":{"copies":{"written":3,"bytes":21}},"warnings":[],"rejections":[],"error":null,"exit_code":0,"run":"20260101T000000-0a1b2c3d","work":null,"started":"2026-01-01T00:00:00.000+00:00","seconds":0.004,"last_bursts":[{"number":1,"cards":{"orders":{"read":3,"filtered":0,"rejected":0,"bytes":24,"outcome":"committed"},"copies":{"built":3,"bytes":21,"outcome":"committed"}}}]}]'));
INSERT INTO syncpoint_records VALUES
    (BYTES('known/pay%2Feu/'), BYTES('{"version":1,"path":"/maps/pay.yaml","last_commit":1767225600.0}')),
    (BYTES('failed/pay%2Feu/'), BYTES('{"version":1,"since":1767225660.0,"reason":"it is broken","subject":"message 1 of mq:orders, id 7","messages":{"orders":["5d41402abc4b2a76b9719d911017c592"]},"work":null,"can_skip":true}')),
    (BYTES('worker/pay%2Feu/0f0f'), BYTES('{"version":1,"host":"node-1","process":41,"status":"failed","since":1767225660.0,"reason":"it is broken","backlog":12,"held_back":null,"broken_file":null,"next_run":null}')),
    (BYTES('paused/nightly/'), BYTES('{"version":1,"since":1767225720.0}')),
    (BYTES('retry/nightly/'), BYTES('{"version":1,"work":"9c1e"}'));
