-- Format 1 stored reasons and the titles of enclosures as English sentences. Each becomes the
-- variant that it stood for. A damaged record is left alone, and is skipped when it is read.

-- Why a turn failed.
UPDATE turns SET record = json_set(record, '$.ending.failed', json((
    SELECT CASE
        WHEN said GLOB 'The model''s server cannot be reached.*' THEN '"model_unreachable"'
        WHEN said GLOB 'The model was not found.*'               THEN '"model_missing"'
        WHEN said GLOB 'This does not fit the model''s context.*' THEN '"too_long"'
        WHEN said GLOB 'The model does not fit in memory.*'      THEN '"out_of_memory"'
        WHEN said GLOB 'The model stopped responding.*'          THEN '"model_silent"'
        WHEN said GLOB 'The model''s server is overloaded.*'     THEN '"model_busy"'
        WHEN said GLOB 'The model failed to answer several*'     THEN '"model_failed"'
        WHEN said GLOB 'The model''s server refused the*'        THEN '"model_refused"'
        WHEN said GLOB 'The model kept calling tools*'           THEN '"only_calls"'
        WHEN said GLOB 'The bot went down several times*'        THEN '"crashes"'
        WHEN said GLOB 'Something broke inside the bot.*'        THEN '"bug"'
        WHEN said GLOB 'This could not be stored: *. Tell an admin, then retry.'
            THEN json_object('store', substr(said, 27, length(said) - 54))
        ELSE json_object('model_unusable', said)
    END
    FROM (SELECT record ->> '$.ending.failed' AS said)
)))
WHERE CASE WHEN json_valid(record) THEN json_type(record, '$.ending.failed') = 'text' END;

-- Why a call did not run, or has no known outcome.
UPDATE turns SET record = json_set(record, '$.steps', json((
    SELECT json_group_array(json_set(step.value, '$.calls', json((
        SELECT json_group_array(json(CASE
            WHEN denied IS NOT NULL THEN json_set(call, '$.state.denied', json(CASE
                WHEN denied = 'the user said no'                       THEN '"at_terminal"'
                WHEN denied GLOB '* said no'
                    THEN json_object('by', substr(denied, 1, length(denied) - 8))
                WHEN denied = 'nobody approved it in time'             THEN '"timed_out"'
                WHEN denied = 'the same call was made already'         THEN '"repeated"'
                WHEN denied = 'no more calls are allowed in this turn' THEN '"out_of_steps"'
                WHEN denied = 'the question was edited'                THEN '"edited"'
                WHEN denied = 'the tool is no longer there'            THEN '"tool_gone"'
                WHEN denied = 'this person may not use it here'        THEN '"not_allowed"'
                WHEN denied GLOB 'it needs an admin, who cannot see*'  THEN '"private_question"'
                WHEN denied GLOB 'it asks first, and there is no*'     THEN '"no_terminal"'
                WHEN denied GLOB 'only * calls are allowed at once, so the last * were dropped'
                    THEN json_object('too_many_at_once', json_object(
                        'limit', CAST(substr(denied, 6) AS INTEGER),
                        'dropped', CAST(substr(denied, instr(denied, 'last ') + 5) AS INTEGER)))
                ELSE '"turn_ended"'
            END))
            WHEN unknown IS NOT NULL THEN json_set(call, '$.state.unknown', json(CASE unknown
                WHEN 'it was stopped while it ran'    THEN '"stopped"'
                WHEN 'the bot restarted while it ran' THEN '"restarted"'
                ELSE json_object('server', unknown)
            END))
            ELSE call
        END) ORDER BY key)
        FROM (
            SELECT key, value AS call,
                   value ->> '$.state.denied' AS denied, value ->> '$.state.unknown' AS unknown
            FROM json_each(step.value, '$.calls')
        )
    ))) ORDER BY step.key)
    FROM json_each(record, '$.steps') AS step
)))
WHERE CASE WHEN (instr(record, '"denied"') OR instr(record, '"unknown"')) AND json_valid(record)
    THEN (
        SELECT min(type = 'object') FROM json_tree(record, '$.steps')
        WHERE path = '$.steps' OR (path GLOB '$.steps[[]*].calls' AND path NOT GLOB '*.calls*.calls')
    )
END;

-- What an enclosure is, and why it could not be read.
UPDATE turns SET record = json_set(record, '$.question.enclosures', json((
    SELECT json_group_array(json_object(
        'kind', json(CASE
            WHEN title GLOB 'The file *'     THEN json_object('file', substr(title, 10))
            WHEN title GLOB 'The resource *' THEN json_object('resource', substr(title, 14))
            WHEN title = 'The input'                    THEN '"piped"'
            WHEN title = 'A forwarded message'          THEN '"forwarded"'
            WHEN title = 'In reply to your own message' THEN '{"replied_to":"bot"}'
            WHEN title = 'About your own message'       THEN '{"asked_about":"bot"}'
            ELSE json_object(
                iif(title GLOB 'About *', 'asked_about', 'replied_to'),
                json_object('person', substr(title, instr(title, '@') + 1)))
        END),
        'content', json(CASE
            WHEN why IS NULL THEN json_object('read', json(material))
            ELSE json_object('unreadable', json(CASE
                WHEN why GLOB 'it is larger than the limit of *' THEN json_object(
                    'too_large', json_object('limit_mib', CAST(substr(why, 32) AS INTEGER)))
                WHEN why GLOB 'it could not be downloaded*' THEN '"download_failed"'
                WHEN why GLOB 'the PDF holds no text*'      THEN '"pdf_without_text"'
                WHEN why GLOB 'the PDF is damaged*'         THEN '"pdf_damaged"'
                WHEN why GLOB 'the PDF took more than*'     THEN '{"pdf_too_slow":{"seconds":20}}'
                WHEN why GLOB 'Discord hides it*'           THEN '"withheld"'
                WHEN why = 'this model cannot see images'   THEN '"no_vision"'
                ELSE '"unknown_format"'
            END))
        END)
    ) ORDER BY key)
    FROM (
        SELECT key, value ->> '$.title' AS title,
               value -> '$.content.Ok' AS material, value ->> '$.content.Err' AS why
        FROM json_each(record, '$.question.enclosures')
    )
)))
WHERE CASE WHEN json_valid(record)
    THEN (SELECT min(type = 'object') FROM json_each(record, '$.question.enclosures'))
END;
