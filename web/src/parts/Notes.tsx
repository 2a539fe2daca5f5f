import type { Note } from "../api";
import { exactly, groupTitle, moment, whole } from "../format";
import { t } from "../i18n";
import { link } from "../route";
import { LongList } from "./Controls";

const CHANGES = ["fallback", "grant", "reset", "revoke", "import"];

function tone(note: Note) {
  if (note.observed) return "hollow";
  return !CHANGES.includes(note.kind) ? "stopped" : note.kind === "fallback" ? "fallback" : "normal";
}

export function Notes({ notes, now, inGroup }: { notes: Note[]; now: number; inGroup?: boolean }) {
  return (
    <LongList class="notes" items={notes}>
      {(note) => (
        <li>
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
              {note.until && <span>{t.until(moment(note.until, now))}</span>}
            </small>
          </div>
          <time title={exactly(note.at)}>{moment(note.at, now)}</time>
        </li>
      )}
    </LongList>
  );
}
