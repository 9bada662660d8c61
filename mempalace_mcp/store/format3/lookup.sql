-- The words of commands, errors, paths, commits and branches, by their action's row. store/actions.py fills it.
CREATE VIRTUAL TABLE action_index USING fts5 (words, content='', tokenize='unicode61');
