-- It holds all that a listing filters on, so that any page of one is read off it, already in order.
CREATE INDEX drawers_by_time ON drawers (recorded_at, clock, room, kind, trust_status);
