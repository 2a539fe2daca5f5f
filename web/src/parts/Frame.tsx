import type { Answers } from "../api";
import { switchLanguage, switchTheme } from "../appearance";
import { whole } from "../format";
import { bridge } from "../host";
import { t } from "../i18n";
import { link } from "../route";
import { Icon, IconButton } from "./Icon";

type Status = Answers["status"];

export function Brand() {
  return (
    <span class="brand">
      <Icon name="logo" />
      botweir
    </span>
  );
}

export function Preferences() {
  return (
    <>
      <button type="button" class="quiet" onClick={switchLanguage}>
        {t.otherLanguage}
      </button>
      <IconButton name="theme" label={t.switchTheme} onClick={switchTheme} />
    </>
  );
}

export function Header({ view, onSignOut }: { view: string; onSignOut: () => void }) {
  const current = view in t.views ? view : "today";
  return (
    <header class="top">
      <div>
        <Brand />
        <nav>
          {Object.entries(t.views).map(([name, title]) => (
            <a key={name} href={link(name)} aria-current={name === current ? "page" : undefined}>
              {title}
            </a>
          ))}
        </nav>
        {!bridge && (
          <span class="tools">
            <Preferences />
            <IconButton name="signOut" label={t.signOut} onClick={onSignOut} />
          </span>
        )}
      </div>
    </header>
  );
}

export function Banners({ status }: { status: Status }) {
  const { store, problems } = status;
  return (
    <div class="banners" role="status">
      {!status.enabled && (
        <p class="banner warn">
          {t.switchedOff} <a href={link("settings")}>{t.views.settings}</a>
        </p>
      )}
      {!store.healthy && !problems.length && <p class="banner warn">{t.storeDown(t.stores[store.kind])}</p>}
      {problems.map(({ key, message }) => (
        <p key={key} class="banner warn">
          {message}
        </p>
      ))}
      {status.progress.map(({ key, message, done, total }) => (
        <p key={key} class="banner">
          {message}
          <span class="progress">
            <progress aria-label={message} {...(total > 0 && { value: done, max: total })} />
            {total > 0 && `${whole(done)} / ${whole(total)}`}
          </span>
        </p>
      ))}
    </div>
  );
}

export function Footer({ status: { store, timezone }, isCurrent }: { status: Status; isCurrent: boolean }) {
  return (
    <footer>
      <span>
        <i class={`dot ${isCurrent && store.healthy ? "normal" : "stopped"}`} />
        {isCurrent ? (store.healthy ? t.storeUp : t.storeDown)(t.stores[store.kind]) : t.noConnection}
      </span>
      <span>{t.timesIn(timezone)}</span>
    </footer>
  );
}
