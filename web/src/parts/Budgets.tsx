import { useState } from "preact/hooks";
import type { Budget } from "../api";
import { switchTitle } from "../format";
import { t } from "../i18n";
import { Adjust, type Owner } from "./Adjust";
import { Meter } from "./Meter";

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
