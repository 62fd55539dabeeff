//! The heatmap as an image and as a file for a spreadsheet. Both take the parameters of `/placement`.

use std::ops::RangeInclusive;
use std::sync::Arc;

use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::{StatusCode, Uri, header};
use axum::response::IntoResponse;
use plimsoll_present::{Extent, Presenter};
use plimsoll_shared::chart::{Layout, Lens, Picture, Scene, Table, Theme};
use plimsoll_shared::url::Link;
use plotters::prelude::{IntoDrawingArea, SVGBackend};
use serde::Deserialize;

use crate::http::error::{ApiError, ApiResult};
use crate::http::question::Question;

const SIDES: RangeInclusive<i32> = 320..=4_096;

#[derive(Clone, Copy, Deserialize)]
#[serde(default)]
pub struct Canvas {
    theme: Theme,
    width: i32,
    /// The cells are as large as they can be within it.
    height: i32,
}

impl Default for Canvas {
    fn default() -> Self {
        Self { theme: Theme::Light, width: 960, height: 640 }
    }
}

pub async fn svg(
    question: Question,
    uri: Uri,
    canvas: Result<Query<Canvas>, QueryRejection>,
) -> ApiResult<impl IntoResponse> {
    let (lens, Query(Canvas { theme, width, height })) = (lens(&uri)?, canvas?);
    if !SIDES.contains(&width) || !SIDES.contains(&height) {
        return Err(bad(format!("width and height must be from {} to {}", SIDES.start(), SIDES.end())));
    }
    let svg = question.measure(move |presenter| {
        let scene = scene(presenter, &lens, Extent::Drawable)?;
        let layout = Layout::new(&scene, width, height);
        let (picture, mut svg) = (Picture { scene: &scene, layout: &layout, theme }, String::new());
        let caption = caption(presenter, &scene, &layout);
        let size = (width as u32, picture.height_with_legend(&caption) as u32);
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        let drawn = picture.draw_with_legend(&area, &caption);
        drawn.and_then(|()| area.present()).map_err(ApiError::internal)?;
        drop(area);
        Ok(svg)
    });
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], svg.await?))
}

pub async fn csv(question: Question, uri: Uri) -> ApiResult<impl IntoResponse> {
    let lens = lens(&uri)?;
    let csv = question.measure(move |presenter| Ok(Table::of(&scene(presenter, &lens, Extent::Whole)?).csv())).await?;
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"placement.csv\""),
    ];
    Ok((headers, csv))
}

fn lens(uri: &Uri) -> ApiResult<Lens> {
    let query = uri.query().unwrap_or_default();
    Lens::check(query).map_err(bad)?;
    Ok(Link::parse(&format!("/placement?{query}")).lens)
}

/// Neither has a banner, so a picture that is out of date is marked like an incomplete one.
fn scene(presenter: &Presenter, lens: &Lens, extent: Extent) -> ApiResult<Scene> {
    let mut placement = presenter.placement(lens, extent);
    if let Some(job) = &placement.unknown_job {
        return Err(ApiError::new(StatusCode::NOT_FOUND, format!("there is no job {job}; name it as NAMESPACE/ID")));
    }
    Arc::make_mut(&mut placement.cells).iter_mut().for_each(|cell| cell.uncertain = !presenter.is_complete());
    Ok(Scene::of(&placement, lens.clone()))
}

fn caption(presenter: &Presenter, scene: &Scene, layout: &Layout) -> Vec<String> {
    let (region, at) = (&presenter.cluster().facts.region, presenter.as_of().rfc3339());
    let doubt = (!presenter.is_complete()).then(|| "This picture is out of date, or incomplete.".to_owned());
    scene.remark(layout.nodes()).into_iter().chain(doubt).chain([format!("Region {region}, at {at}.")]).collect()
}

fn bad(why: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, why)
}
