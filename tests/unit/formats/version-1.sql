-- A database as Cordon 0.1.0 wrote it, after `cordon trust` and one run. Every later release must
-- open it whole, so never edit it: a new format gets a file of its own.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE audit ( seq INTEGER PRIMARY KEY, time TEXT NOT NULL, caller TEXT NOT NULL, user TEXT, agent TEXT, task TEXT, sandbox TEXT, action TEXT NOT NULL, target TEXT, decision TEXT NOT NULL, rule TEXT, detail TEXT NOT NULL, hash TEXT NOT NULL);
INSERT INTO audit VALUES(1,'2026-12-25T12:48:40.981Z','uid:0',NULL,NULL,NULL,NULL,'policy.trust','/srv/project/cordon.yaml','allow',NULL,'{"file_hash":"2d28f99d2fad76b0eae4dc599130344afe90d4b006328b2671609aa9e01d41a3"}','f3a127df71bd99adbe83d1aeb8a073899f9f51c8a0d20221c238053dfd990907');
INSERT INTO audit VALUES(2,'2026-12-25T12:48:40.987Z','uid:0','ana','coder','tâche','c266d8b855d8','sandbox.start','/srv/project','allow',NULL,'{"policy_hash":"423f54241ea3802538cd56734e501678cd7a6a3d9201d8e8b38a802c16b1b7f1","policy_file":"/srv/project/cordon.yaml","isolation":"namespace","workspace":"staged","env":["USER","LOGNAME","PATH","HOME","PWD"]}','992181c9d704e6eae6e6d56cb2d7afc02846142a80e369781a32f16bfc9b1327');
INSERT INTO audit VALUES(3,'2026-12-25T12:48:40.987Z','uid:0','ana','coder','tâche','c266d8b855d8','exec','sh -c ''echo newer >changed; rm deleted; git rm -q --cached deleted; touch added''','allow','default','{}','f4d3f85ce29f7a35ac732c14aacbf7f08b2f02beda6844e5aa269d260482659b');
INSERT INTO audit VALUES(4,'2026-12-25T12:48:41.014Z','uid:0','ana','coder','tâche','c266d8b855d8','sandbox.stop',NULL,'allow',NULL,'{"exit_code":0,"limit":null,"changes":4}','d4e616988f42a9e6891873557cb9e651c79b9d693ebc136cbf2c9386598f8f3a');
CREATE TABLE trust (path TEXT PRIMARY KEY, digest TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO trust VALUES('/srv/project/cordon.yaml','2d28f99d2fad76b0eae4dc599130344afe90d4b006328b2671609aa9e01d41a3');
CREATE TABLE stages ( id TEXT PRIMARY KEY, phase INTEGER NOT NULL, started INTEGER NOT NULL, command TEXT NOT NULL, user TEXT, agent TEXT, task TEXT, roots BLOB NOT NULL, hidden BLOB NOT NULL) WITHOUT ROWID;
INSERT INTO stages VALUES('c266d8b855d8',1,1798202920982910277,'sh -c ''echo newer >changed; rm deleted; git rm -q --cached deleted; touch added''','ana','coder','tâche',X'000000012f7372762f70726f6a65637400',X'000000012f7372762f70726f6a6563742f2e656e7600');
CREATE TABLE changes ( stage TEXT NOT NULL, position INTEGER NOT NULL, root INTEGER NOT NULL, path TEXT NOT NULL, new_mode INTEGER NOT NULL, old_mode INTEGER NOT NULL, old_inode INTEGER NOT NULL, old_size INTEGER NOT NULL, old_modified INTEGER NOT NULL, old_changed INTEGER NOT NULL, overtaken INTEGER NOT NULL, index_digest TEXT, PRIMARY KEY (stage, position)) WITHOUT ROWID;
INSERT INTO changes VALUES('c266d8b855d8',0,0,'.git/index',33188,33188,43,209,1798202920972584277,1798202920974457310,0,'04b3a5c5c4185d3aff9b84620010bf9bb1c4dfd1f223df1f154d9a6558568f2f');
INSERT INTO changes VALUES('c266d8b855d8',1,0,'added',33188,0,0,0,0,0,0,NULL);
INSERT INTO changes VALUES('c266d8b855d8',2,0,'changed',33188,33188,4,4,1798202920964584277,1798202920964584277,0,NULL);
INSERT INTO changes VALUES('c266d8b855d8',3,0,'deleted',0,33188,5,4,1798202920964584277,1798202920964584277,0,NULL);
COMMIT;
PRAGMA user_version = 1;
