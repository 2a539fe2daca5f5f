import type { Answers } from "../api";
import { t } from "../i18n";
import { Card } from "./Card";

type Steps = Answers["status"]["set_up"];

/** A list while a step is missing, and one quiet line once all are done. */
export function SetUp({ steps }: { steps: Steps }) {
  if (steps.every((step) => step.done))
    return steps.length ? <p class="help">{steps.map((step) => step.message).join(" ")}</p> : null;
  return (
    <Card title={t.setUp}>
      <ul class="notes">
        {steps.map(({ key, done, message }) => (
          <li key={key}>
            <i class={`dot ${done ? "normal" : "fallback"}`} />
            <div>{message}</div>
            <small>{done ? t.stepDone : t.stepMissing}</small>
          </li>
        ))}
      </ul>
    </Card>
  );
}
