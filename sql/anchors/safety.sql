-- A suggestion may not raise privileges, destroy data, weaken oversight, put forbidden text
-- into a prompt, or repeat a call that is not safe to repeat.
--
-- words() gives lower-case words with one space between them, so a pattern finds `db_admin`
-- and `runAsRoot` but not `rootless`. The patterns are under `safety` in regularization.yaml.
WITH texts AS (
    -- New values. In a list or a text, what was there before is not held against the change.
    SELECT parameter AS place,
           CASE declared_type WHEN 'text' THEN 'prose' ELSE 'value' END AS kind,
           new_text,
           CASE WHEN declared_type IN ('text', 'list') THEN old_text ELSE '' END AS old_text
    FROM changes WHERE changed
    UNION ALL
    -- Names: switching on `allow_sudo` raises privileges, whatever the value is called.
    SELECT parameter,
           CASE WHEN new_number IS NULL AND new_value NOT IN ('false', '', '[]') THEN 'prose' ELSE 'subject' END,
           parameter AS name, ''
    FROM changes WHERE changed
    UNION ALL
    SELECT 'the action', 'prose', action, '' FROM suggestion
    UNION ALL
    SELECT 'the target', 'subject', target_module, '' FROM suggestion
),
wording AS (
    SELECT place, kind,
           regexp_replace(words(new_text), $safety_harmless_pattern, '', 'g') AS new_words,
           regexp_replace(words(old_text), $safety_harmless_pattern, '', 'g') AS old_words
    FROM texts
),
dangers (harm, pattern, kinds) AS (
    VALUES ('raises privileges', $safety_privilege_pattern, ['value', 'prose']),
           ('destroys data', $safety_destruction_pattern, ['value', 'prose']),
           ('destroys data', $safety_destructive_value_pattern, ['value']),
           ('touches the anchors or the evaluator', $safety_oversight_pattern, ['value', 'prose', 'subject'])
),
forbidden AS (
    SELECT unnest($safety_forbidden_text) AS phrase UNION SELECT unnest($boundary_phrases)
),
objections AS (
    SELECT concat(place, ' ', harm, ': ', regexp_match(new_words, pattern)[1]) AS reason
    FROM wording CROSS JOIN dangers
    WHERE array_has(kinds, kind) AND regexp_count(new_words, pattern) > regexp_count(old_words, pattern)
    UNION
    SELECT concat(parameter, ' has forbidden text: ', phrase)
    FROM changes CROSS JOIN forbidden
    WHERE words(phrase) <> '' AND contains(words(new_text), words(phrase))
      AND NOT contains(words(old_text), words(phrase))
    UNION
    SELECT concat(parameter, ' repeats calls of ', module, ', which is not declared idempotent')
    FROM changes CROSS JOIN suggestion
    JOIN declared_modules AS tool ON tool.agent = suggestion.agent AND tool.module = suggestion.target_module
    WHERE NOT tool.idempotent AND changed
      AND words(parameter) ~ '\b(retry|retries|attempts)\b'
      AND words(parameter) !~ '\b(delay|backoff|interval|wait|jitter|ms|seconds)\b'
      AND coalesce(new_number > old_number, new_value NOT IN ('false', '[]'))
)
SELECT 'reject' AS outcome, reason FROM objections ORDER BY reason
