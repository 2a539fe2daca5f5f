import type { Answers, Note } from "../api";
import { exactly, groupTitle, moment, whole } from "../format";
import { t } from "../i18n";
import { link, useCount } from "../route";
import { FIRST_ROWS, More } from "./Controls";

const CHANGES = ["fallback", "grant", "reset", "revoke", "import"];

function tone(note: Note) {
  if (note.observed) return "hollow";
  if (note.ended && !note.until) return "rest";
  return !CHANGES.includes(note.kind) ? "stopped" : note.kind === "fallback" ? "fallback" : "normal";
}

/** How many lines to ask for. */
export const useLines = () => useCount("lines", FIRST_ROWS);

export function Notes({
  activity: { notes, more },
  now,
  inGroup,
}: {
  activity: Answers["activity"];
  now: number;
  inGroup?: boolean;
}) {
  const [, setLines] = useLines();
  return (
    <>
      <ul class="notes">
        {notes.map((note, index) => (
          <li key={index}>
            <i class={`dot ${tone(note)}`} />
            <div>
              <p>
                {note.reason}
                {note.times > 1 && <span class="badge">×{whole(note.times)}</span>}
              </p>
              <small class="facts">
                {note.group_id && !inGroup && (
                  <a href={link("group", { id: note.group_id })}>
                    <bdi>{groupTitle(note)}</bdi>
                  </a>
                )}
                {note.user_id && (
                  <span>
                    <bdi>{note.nickname}</bdi> {note.user_id}
                  </span>
                )}
                {note.until && <span>{(note.ended ? t.endedAt : t.until)(moment(note.until, now))}</span>}
                {note.ended && !note.until && <span>{t.ended}</span>}
              </small>
            </div>
            <time title={exactly(note.at)}>{moment(note.at, now)}</time>
          </li>
        ))}
      </ul>
      {more && <More shown={notes.length} onMore={setLines} />}
    </>
  );
}
