INSERT INTO turns (id, source, conversation, channel, guild, asker, asked_at, position, pending, record) VALUES
(1, 11, 201, 201, 200, 102, 1798884000, 1, 0, '{"source":11,"origin":"message",
  "place":{"guild":200,"channel":201,"parent":null},
  "asker":{"id":102,"username":"ann","nickname":"Ann","roles":[401],"admin":false},
  "asked_at":"2027-01-02T10:00:00Z","local_time":"Sat 2027-01-02 10:00",
  "question":{"text":"the mascot is a tapir","enclosures":[],"digest":1,"suggestions":null},
  "steps":[{"text":"Noted.","calls":[]}],"ending":"answered",
  "timing":{"queue":{"secs":0,"nanos":1},"load":{"secs":0,"nanos":0},"prompt":{"secs":0,"nanos":0},
    "writing":{"secs":1,"nanos":0},"tools":{"secs":0,"nanos":0},"first_word":{"secs":0,"nanos":5},
    "prompt_tokens":900,"cached_tokens":880,"read_tokens":20,"written_tokens":3},
  "attempt":0,"last_number":0}'),
(2, 12, 201, 201, 200, 102, 1798884060, 2, 0, '{"source":12,"origin":"schedule",
  "place":{"guild":200,"channel":201,"parent":null},
  "asker":{"id":102,"username":"ann","nickname":null,"roles":[],"admin":false},
  "asked_at":"2027-01-02T10:01:00Z","local_time":"Sat 2027-01-02 10:01",
  "question":{"text":"read the notes and pay","digest":2,"suggestions":"Tools",
    "enclosures":[{"title":"The file a.bin","content":{"Err":"it is not text"}}]},
  "steps":[{"text":"","calls":[
    {"number":1,"written":["t__dump",{}],"tool":"t__dump","arguments":{},"server":"t","title":"dump","read_only":true,
     "state":{"done":{"result":{"number":2,"text":"the whole","length":22,
       "files":[{"number":3,"name":"image.png","mime":"image/png"}]},"failed":false,"took":{"secs":0,"nanos":9}}}},
    {"number":4,"written":["t__pay",{"to":"a"}],"tool":"t__pay","arguments":{"to":"a"},"server":"t","title":"pay",
     "read_only":false,"state":{"unknown":"the bot restarted while it ran"}},
    {"number":5,"written":["t__pay",{"to":"b"}],"tool":"t__pay","arguments":{"to":"b"},"server":"t","title":"pay",
     "read_only":false,"state":{"denied":"owner said no"}}]},
    {"text":"Here are the notes.","calls":[]}],"ending":"cut_short",
  "timing":{"queue":{"secs":0,"nanos":0},"load":{"secs":0,"nanos":0},"prompt":{"secs":0,"nanos":0},
    "writing":{"secs":0,"nanos":0},"tools":{"secs":0,"nanos":0},"first_word":null,
    "prompt_tokens":0,"cached_tokens":0,"read_tokens":0,"written_tokens":0},
  "attempt":1,"last_number":5}');
UPDATE turns SET words = 'ann: the mascot is a tapir' WHERE id = 1;
UPDATE turns SET words = 'ann: read the notes and pay' WHERE id = 2;
INSERT INTO blobs VALUES (2, 2, CAST('the whole of the notes' AS BLOB)), (2, 3, x'89504e47');
INSERT INTO replies VALUES (21, 1, 0), (22, 2, 0);
INSERT INTO conversations VALUES (201, 'Talk like a pirate.', 0, 0, 1, 'They spoke of a mascot.', 1, 2);
INSERT INTO dismissed VALUES (10, 1798884000);
INSERT INTO grants VALUES (200, 't__pay', -2479776683408466795);
INSERT INTO schedules VALUES (1, 102, 201, NULL, 200, 4070908800, '{
  "asker":{"id":102,"username":"ann","nickname":null,"roles":[],"admin":false},
  "place":{"guild":200,"channel":201,"parent":null},"task":"water the plants","repeat":"0 9 1 1 *","time_zone":"UTC"}');
INSERT INTO facts VALUES ('opened', '[[4194304,true]]'), ('model', '{"chosen":"fake:latest","configured":null}');
