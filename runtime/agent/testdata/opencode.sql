CREATE TABLE session (id, parent_id, directory, time_created, time_updated);
CREATE TABLE message (id, session_id, time_created, time_updated, data);
CREATE TABLE part (id, message_id, session_id, time_created, time_updated, data);
INSERT INTO session VALUES ('s1', NULL, '/w', 1577836801000, 1577836805000), ('helper', 's1', '/w', 1577836803000, 1577836803000),
  ('stranger', NULL, '/elsewhere', 1577836801000, 1577836805000);
INSERT INTO message VALUES
  ('a', 's1', 1577836802000, 1577836802000, '{"role":"assistant","error":{"name":"APIError","data":{"statusCode":429}}}'),
  ('b', 'helper', 1577836803000, 1577836803000, '{"role":"assistant","modelID":"big","finish":"tool-calls","cost":0.25,"tokens":{"input":100,"output":15,"reasoning":5,"cache":{"read":30}}}'),
  ('c', 'stranger', 1577836803000, 1577836803000, '{"role":"assistant","finish":"stop","cost":9}'),
  ('d', 's1', 1577836805000, 1577836805000, '{"role":"assistant","error":{"name":"APIError","data":{"statusCode":429,"responseHeaders":{"retry-after":"3595"}}}}');
INSERT INTO part VALUES ('t1', 'b', 's1', 1577836804000, 1577836804000, '{"type":"tool","tool":"bash","state":{"error":"The user rejected permission to use this specific tool call."}}');
