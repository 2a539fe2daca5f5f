import type { Answers } from "../api";
import { compact, money, whole } from "../format";
import { t } from "../i18n";
import { useForm } from "./Form";

interface Props {
  estimate: Answers["estimate"];
  /** One more model to price, where the host cannot list the bot's own. */
  model: string;
  onModel: (model: string) => void;
}

/** What a monthly budget buys with each of the bot's models. */
export function Estimate({ estimate, model, onModel }: Props) {
  const { draft, choices } = useForm();
  const { a_day, models, prompt, output, replies_lately } = estimate;
  const words = t.welcome;
  if (a_day === null) return <p class="help">{words.noBudget}</p>;
  const sum = (value: string) => money(value, Number(value) < 0.1, String(draft.values.currency));
  const about = (count: number) => whole(Number(count.toPrecision(2)));
  return (
    <div class="estimate" role="status">
      <p>{(models.length ? words.buys : words.aDay)(sum(a_day))}</p>
      <ul>
        {models.map((row) => (
          <li key={row.provider}>
            <bdi>{row.model}</bdi>
            <small>{row.guessed ? words.guessedPrice : words.aReply(sum(row.cost))}</small>
            <b>{row.replies === null ? t.priceSources.free : words.replies(about(row.replies))}</b>
          </li>
        ))}
      </ul>
      {!choices?.providers_complete && (
        <input
          aria-label={words.yourModel}
          placeholder={words.yourModel}
          spellcheck={false}
          value={model}
          onInput={(event) => onModel(event.currentTarget.value)}
          onKeyDown={(event) => event.key === "Enter" && event.preventDefault()}
        />
      )}
      {models.length > 0 && (
        <p class="help">
          {replies_lately === null
            ? words.assumed(compact(prompt), compact(output))
            : words.fromHistory(compact(prompt), compact(output), whole(replies_lately))}
        </p>
      )}
    </div>
  );
}
