CREATE TABLE sessions (id, parent_session_id, cost, created_at, updated_at);
CREATE TABLE messages (id, session_id, role, parts, created_at, updated_at);
INSERT INTO sessions VALUES ('s1', NULL, 0.25, 1577836801, 1577836805), ('older', NULL, 9, 1577836000, 1577836000);
INSERT INTO messages VALUES
  ('u', 's1', 'user', '[{"type":"finish","data":{"reason":"stop"}}]', 1577836801, 1577836801),
  ('a', 's1', 'assistant', '[{"type":"finish","data":{"reason":"error","message":"Too Many Requests"}}]', 1577836802, 1577836802),
  ('b', 's1', 'assistant', '[{"type":"tool_call","data":{"id":"t1"}},{"type":"finish","data":{"reason":"permission_denied"}}]', 1577836803, 1577836803),
  ('c', 's1', 'assistant', '[{"type":"finish","data":{"reason":"error","message":"Too Many Requests"}}]', 1577836805, 1577836805);
