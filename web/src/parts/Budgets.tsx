import { useId, useState } from "preact/hooks";
import type { Budget } from "../api";
import { budgetTitle, dayAndClock, switchTitle } from "../format";
import { messageOf, post, type Query } from "../host";
import { t } from "../i18n";
import { reloadAll } from "../load";
import { Dialog } from "./Controls";
import { Meter } from "./Meter";

interface Owner {
  /** The group and user that a grant goes to; empty for the shared budgets. */
  target: Query;
  title: string;
  now: number;
}

/** Budgets that can be topped up, reset, or put back to their limits. */
export function Budgets({ budgets, ...owner }: Owner & { budgets: Budget[] }) {
  const [chosen, setChosen] = useState(-1);
  const adjusted = budgets[chosen];
  return (
    <>
      <ul class="budgets">
        {budgets.map((budget, index) => (
          <li key={`${budget.rule} ${budget.pace} ${budget.period} ${budget.unit} ${budget.plugins}`}>
            <Meter budget={budget} now={owner.now} titled />
            {!switchTitle(budget) && (
              <button type="button" disabled={budget.pace === "step"} onClick={() => setChosen(index)}>
                {t.adjust}
              </button>
            )}
          </li>
        ))}
      </ul>
      {adjusted && <Adjust budget={adjusted} onClose={() => setChosen(-1)} {...owner} />}
    </>
  );
}

function Adjust({ budget, target, title, now, onClose }: Owner & { budget: Budget; onClose: () => void }) {
  const id = useId();
  const [amount, setAmount] = useState("");
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState("");

  async function send(route: string, body: object) {
    setBusy(true);
    try {
      const owner = budget.scope === "plugin" ? { plugin: budget.plugins[0] } : target;
      await post(route, { ...owner, rule: budget.rule, ...body });
      await reloadAll();
      onClose();
    } catch (failure) {
      setError(messageOf(failure));
      setBusy(false);
    }
  }

  return (
    <Dialog title={title} detail={budgetTitle(budget)} onClose={onClose}>
      <form
        class="adjust"
        onSubmit={(event) => {
          event.preventDefault();
          send("grant", { amount, unit: budget.unit });
        }}
      >
        <Meter budget={budget} now={now} />
        <div>
          <label for={id}>{t.extraAllowance}</label>
          <div class="line">
            <input
              id={id}
              required
              autofocus
              autocomplete="off"
              placeholder={t.amountExamples[budget.unit]}
              value={amount}
              onInput={(event) => setAmount(event.currentTarget.value)}
            />
            <button type="submit" class="primary" disabled={isBusy}>
              {t.grant}
            </button>
          </div>
          {error ? (
            <p class="mistake" role="alert">
              {error}
            </p>
          ) : (
            <p class="help">{t.grantHelp(dayAndClock(budget.resets_at))}</p>
          )}
        </div>
        <div class="line">
          <p class="help">{t.resetHelp}</p>
          <button type="button" disabled={isBusy} onClick={() => send("reset", {})}>
            {t.reset}
          </button>
        </div>
        {/* A limit of 0 sets grants aside; they would count again once it is raised. */}
        {(Number(budget.granted) > 0 || Number(budget.limit) === 0) && (
          <div class="line">
            <p class="help">{t.revokeHelp}</p>
            <button type="button" disabled={isBusy} onClick={() => send("revoke", {})}>
              {t.revoke}
            </button>
          </div>
        )}
      </form>
    </Dialog>
  );
}
