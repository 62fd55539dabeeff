//! The table view of a heatmap, for screen readers and for CSV export.

use leptos::prelude::*;
use plimsoll_shared::chart::{Scene, Table, TableValue};
use plimsoll_shared::text::number;
use plimsoll_shared::url::PageRoute;
use wasm_bindgen::JsCast;
use web_sys::{Blob, BlobPropertyBag, HtmlAnchorElement, Url};

use super::heatmap_export_url;
use crate::components::{link_to, truncated_list};
use crate::router::Router;

/// The number of rows to show before the "Show all" button.
const MAX_ROWS: usize = 100;

pub fn tables(scene: Memo<Scene>) -> impl IntoView {
    let router = Router::current();
    let groups = Memo::new(move |_| Table::of_groups(&scene.read()));
    let rows = Memo::new(move |_| Table::new(&scene.read()));
    // The placement page exports from the server, because the page has only the part of the job grid that it can draw.
    let export = move || {
        if untrack(|| router.url()).route == PageRoute::Placement {
            view! {
                <a class="button small" href=move || heatmap_export_url(router, "heatmap.csv", &scene.read()) download>
                    "Export CSV"
                </a>
            }
            .into_any()
        } else {
            view! {
                <button class="button small" on:click=move |_| _ = download(&rows.read().to_csv())>
                    "Export CSV"
                </button>
            }
            .into_any()
        }
    };
    let note = Memo::new(move |_| {
        let scene = scene.read();
        scene.omission_note(scene.grid.as_ref().map_or(usize::MAX, |grid| grid.columns.len()))
    });
    view! {
        <div class="table-view">
            {table(groups, "Totals of each group")} <div class="actions">
                <p class="muted">{note}</p>
                {export()}
            </div> {table(Memo::new(move |_| rows.get().with_main_columns_first()), "The heatmap's values")}
        </div>
    }
}

fn table(table: Memo<Table>, label: &'static str) -> impl IntoView {
    let columns = Memo::new(move |_| {
        let Table { columns, rows } = &*table.read();
        let is_number = |index| {
            rows.first().is_some_and(|row: &Vec<TableValue>| matches!(row.get(index), Some(TableValue::Number(_))))
        };
        columns.iter().enumerate().map(|(index, column)| (column.label.clone(), is_number(index))).collect::<Vec<_>>()
    });
    let heading = |(name, is_number): (String, bool)| {
        view! {
            <th scope="col" class:number=is_number>
                {name}
            </th>
        }
    };
    let list = move |rows: Vec<Vec<TableValue>>| {
        let is_empty = rows.is_empty();
        view! {
            <div class="scroll-x" tabindex="0" role="group" aria-label=label>
                <table>
                    <thead>
                        <tr>{move || columns.get().into_iter().map(heading).collect_view()}</tr>
                    </thead>
                    <tbody>{rows.into_iter().map(row).collect_view()}</tbody>
                </table>
                {is_empty.then(|| view! { <p class="empty">"There is nothing to list."</p> })}
            </div>
        }
    };
    truncated_list(Memo::new(move |_| table.read().rows.clone()), MAX_ROWS, list)
}

fn row(entries: Vec<TableValue>) -> impl IntoView {
    let cell = |(index, entry)| {
        let is_number = matches!(entry, TableValue::Number(_));
        let content = match entry {
            TableValue::Text(text) => text.into_any(),
            TableValue::Link(text, to) => link_to(to, text).into_any(),
            TableValue::Number(Some(amount)) => number(amount).into_any(),
            TableValue::Number(None) => view! { <span class="muted">"no data"</span> }.into_any(),
        };
        match index {
            0 => view! { <th scope="row">{content}</th> }.into_any(),
            _ => view! { <td class:number=is_number>{content}</td> }.into_any(),
        }
    };
    view! { <tr>{entries.into_iter().enumerate().map(cell).collect_view()}</tr> }
}

fn download(csv: &str) -> Option<()> {
    let options = BlobPropertyBag::new();
    options.set_type("text/csv");
    let blob = Blob::new_with_str_sequence_and_options(&js_sys::Array::of1(&csv.into()), &options).ok()?;
    let anchor: HtmlAnchorElement = document().create_element("a").ok()?.unchecked_into();
    anchor.set_href(&Url::create_object_url_with_blob(&blob).ok()?);
    anchor.set_download("placement.csv");
    anchor.click();
    Url::revoke_object_url(&anchor.href()).ok()
}
