import { useEffect, useId, useState } from "preact/hooks";
import type { Adjusted, Budget } from "../api";
import { budgetTitle, dayAndClock, exactAmount, whole } from "../format";
import { messageOf, post, type Query } from "../host";
import { t } from "../i18n";
import { reloadAll, useSettled } from "../load";
import { Dialog } from "./Controls";
import { Meter } from "./Meter";

export interface Owner {
  /** The group and user that a grant goes to; empty for the shared budgets. */
  target: Query;
  title: string;
  now: number;
}

interface Preview {
  asked: Query;
  outcome?: Adjusted;
  refusal?: string;
}

// A limit that grows this many times is more likely a slip, such as 200k typed for money.
const SURPRISING = 10;

/** Grants, resets and taking back, each with what it would do. */
export function Adjust({
  budget,
  target,
  title,
  now,
  onClose,
}: Owner & { budget: Budget; onClose: () => void }) {
  const id = useId();
  const [amount, setAmount] = useState("");
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState("");
  const [opening] = useState(Math.random);
  const which = {
    ...(budget.scope === "plugin" ? { plugin: budget.plugins[0] ?? "" } : target),
    rule: budget.rule,
  };
  const granting = (typed: string) => ({ ...which, amount: typed.trim(), unit: budget.unit });
  const typed = useSettled(amount).trim();
  // A limit of 0 sets grants aside; they would count again once it is raised.
  const mayHaveGrants = Number(budget.granted) > 0 || Number(budget.limit) === 0;
  const grant = usePreview("grant", typed ? granting(typed) : null, budget);
  const reset = usePreview("reset", which, budget);
  const revoke = usePreview("revoke", mayHaveGrants ? which : null, budget);

  async function send(route: string, body: Query) {
    setBusy(true);
    // The server applies a key once, so trying again after a lost answer is safe.
    const failure = await post(route, { ...body, key: `${opening} ${route} ${body.amount ?? ""}` }).then(
      () => "",
      (lost) => t.mayBeDone(messageOf(lost)),
    );
    setError(failure);
    if (!failure) return reloadAll().then(onClose);
    setBusy(false);
    reloadAll();
  }

  async function submit(event: Event) {
    event.preventDefault();
    const body = granting(amount);
    if (grant?.asked.amount !== body.amount && !error) {
      // Typed too fast to see the preview, which must be seen unless all is well.
      const { outcome } = await preview("grant", body);
      if (outcome?.state !== "normal" || growth(budget, outcome) >= SURPRISING) return;
    }
    send("grant", body);
  }

  const other = (route: "reset" | "revoke", ahead?: Preview) => (
    <div class="line">
      <div>
        <p class="help">{t[`${route}Help`]}</p>
        <Forecast preview={ahead} budget={budget} />
      </div>
      <button
        type="button"
        disabled={isBusy || (!error && !!ahead?.refusal)}
        onClick={() => send(route, which)}
      >
        {t[route]}
      </button>
    </div>
  );

  return (
    <Dialog title={title} detail={budgetTitle(budget)} onClose={onClose}>
      <form class="adjust" onSubmit={submit}>
        <Meter budget={budget} now={now} />
        {error && (
          <p class="banner bad" role="alert">
            {error}
          </p>
        )}
        <div>
          <label for={id}>{t.extraAllowance}</label>
          <div class="line">
            <input
              id={id}
              required
              autofocus
              autocomplete="off"
              aria-describedby={`${id}-ahead`}
              placeholder={t.amountExamples[budget.unit]}
              value={amount}
              onInput={(event) => setAmount(event.currentTarget.value)}
            />
            <button
              type="submit"
              class="primary"
              disabled={isBusy || (!error && !!grant?.refusal && grant.asked.amount === amount.trim())}
            >
              {t.grant}
            </button>
          </div>
          <p class="help">{t.grantHelp(dayAndClock(budget.resets_at))}</p>
          <div id={`${id}-ahead`} role="status">
            {!error && <Forecast preview={grant} budget={budget} />}
          </div>
        </div>
        {other("reset", reset)}
        {mayHaveGrants && other("revoke", revoke)}
      </form>
    </Dialog>
  );
}

const preview = (route: string, asked: Query): Promise<Preview> =>
  post<Adjusted>(route, { ...asked, dry_run: true }).then(
    (outcome) => ({ asked, outcome }),
    (failure) => ({ asked, refusal: messageOf(failure) }),
  );

/** Asked again whenever the budget is loaded anew. */
function usePreview(route: string, asked: Query | null, budget: Budget) {
  const [last, setLast] = useState<Preview>();
  useEffect(() => {
    let isWanted = true;
    if (asked) preview(route, asked).then((answer) => isWanted && setLast(answer));
    return () => {
      isWanted = false;
    };
  }, [JSON.stringify(asked), budget]);
  return asked ? last : undefined;
}

const growth = (budget: Budget, outcome: Adjusted) =>
  Number(outcome.budgets[0]?.limit) / Number(budget.limit);

function Forecast({ preview, budget }: { preview?: Preview; budget: Budget }) {
  if (preview?.refusal) return <p class="mistake">{preview.refusal}</p>;
  const [outcome, after] = [preview?.outcome, preview?.outcome?.budgets[0]];
  if (!outcome || !after) return null;
  const times = growth(budget, outcome);
  const said = [
    t.newLimit(exactAmount(after.limit, after.unit) + t.inUnit[after.unit]),
    times >= SURPRISING ? t.timesTheLimit(whole(Math.floor(times))) : "",
    t.callsWill[outcome.state](outcome.held_by ? budgetTitle(outcome.held_by) : ""),
  ];
  return (
    <p class={outcome.state !== "normal" || times >= SURPRISING ? "ahead warn" : "ahead"}>{said.join("")}</p>
  );
}
