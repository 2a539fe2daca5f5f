import { useState } from "preact/hooks";
import type { Answers, Bar, Unit } from "../api";
import { amount, amountOf, clock, cost, day, dayAndClock, exactAmount, month, whole } from "../format";
import { t } from "../i18n";
import { share } from "./Meter";

type Step = Answers["history"]["step"];

export interface Series {
  name: string;
  title: string;
}

export const MOST_SERIES = 6;
const MOST_LABELS = 8;

interface Props {
  history: Answers["history"];
  unit: Unit;
  /** The parts that get a colour of their own. Without them, bars are plain. */
  series?: Series[];
}

export function Chart({ history: { bars, step }, unit, series }: Props) {
  const [picked, setPicked] = useState(-1);
  const top = roundedUp(Math.max(...bars.map((bar) => amountOf(bar, unit))), unit);
  const labelEvery = Math.ceil(bars.length / MOST_LABELS);
  const shown = bars[picked];
  const isEarly = picked < bars.length / 2;

  function move(event: KeyboardEvent) {
    const to = { ArrowLeft: picked - 1, ArrowRight: picked + 1, Home: 0, End: bars.length }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    setPicked(Math.max(0, Math.min(bars.length - 1, to)));
  }

  return (
    <div class={series ? "chart" : "chart plain"}>
      <div class="scale" aria-hidden="true">
        {[top, top / 2, 0].map((value) => (
          <span key={value}>{amount(value, unit)}</span>
        ))}
      </div>
      <div
        class="plot"
        role="slider"
        tabIndex={0}
        aria-label={t.chartHelp}
        aria-valuemin={0}
        aria-valuemax={bars.length - 1}
        aria-valuenow={Math.max(0, picked)}
        aria-valuetext={shown && `${period(shown, step)}: ${summary(shown)}`}
        onKeyDown={move}
        onFocus={() => picked < 0 && setPicked(bars.length - 1)}
        onBlur={() => setPicked(-1)}
        onPointerLeave={(event) => event.pointerType === "mouse" && setPicked(-1)}
      >
        {bars.map((bar, index) => (
          <div
            key={bar.start}
            class={index === picked ? "column picked" : "column"}
            onPointerEnter={() => setPicked(index)}
          >
            <div class="bar" style={{ height: share(amountOf(bar, unit), top) }}>
              {series &&
                layers(bar, series, unit).map(({ tone, value }) => (
                  <i key={tone} class={tone} style={{ height: share(value, amountOf(bar, unit)) }} />
                ))}
            </div>
            {index % labelEvery === 0 && (
              <span class={index % (2 * labelEvery) ? "tick minor" : "tick"}>{tick(bar, step)}</span>
            )}
          </div>
        ))}
        {shown && (
          <div
            class={isEarly ? "tip after" : "tip before"}
            style={{ "--offset": share(isEarly ? picked + 1 : bars.length - picked, bars.length) }}
          >
            <strong>{period(shown, step)}</strong>
            <span>{summary(shown)}</span>
            {series &&
              layers(shown, series, unit).map(({ tone, title, value }) => (
                <div key={tone}>
                  <i class={`dot ${tone}`} />
                  <span>{title}</span>
                  <b>{exactAmount(value, unit)}</b>
                </div>
              ))}
          </div>
        )}
      </div>
    </div>
  );
}

export const toneOf = (index: number) => (index >= 0 && index < MOST_SERIES ? `tone${index}` : "rest");

function layers(bar: Bar, series: Series[], unit: Unit) {
  const found = [...series, { title: t.others }].map(({ title }, index) => ({
    title,
    tone: toneOf(index < series.length ? index : -1),
    value: 0,
  }));
  for (const part of bar.parts) {
    const layer = found.at(series.findIndex(({ name }) => name === part.name));
    if (layer) layer.value += amountOf(part, unit);
  }
  return found.filter(({ value }) => value > 0);
}

/** A round figure, whose half is round too. */
function roundedUp(value: number, unit: Unit) {
  const least = Math.max(value, unit === "cost" ? 0.002 : 2);
  const power = 10 ** Math.floor(Math.log10(least));
  const steps = unit !== "cost" && power === 1 ? [2, 4, 6, 8] : [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8];
  return power * (steps.find((step) => step * power >= least) ?? 10);
}

const tick = (bar: Bar, step: Step) => (step === "hour" ? clock : step === "month" ? month : day)(bar.start);

function period(bar: Bar, step: Step) {
  if (step === "hour") return `${dayAndClock(bar.start)} – ${clock(bar.end)}`;
  return step === "week" ? `${day(bar.start)} – ${day(bar.end - 1)}` : tick(bar, step);
}

const summary = (bar: Bar) =>
  `${whole(bar.used_tokens)}${t.inUnit.tokens} · ${cost(bar)} · ${t.callCount(whole(bar.calls))}`;
