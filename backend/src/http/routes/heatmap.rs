//! The heatmap as an image and as a file for a spreadsheet. Both take the parameters of `/placement`.

use std::ops::RangeInclusive;
use std::sync::Arc;

use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::{StatusCode, Uri, header};
use axum::response::IntoResponse;
use plimsoll_present::{OutputSize, Presenter};
use plimsoll_shared::chart::{HeatmapQuery, HeatmapRenderer, Layout, Scene, Table, Theme};
use plimsoll_shared::url::PageUrl;
use plotters::prelude::{IntoDrawingArea, SVGBackend};
use serde::Deserialize;

use crate::http::error::{ApiError, ApiResult};
use crate::http::read_context::ReadContext;

const SIDE_LENGTHS: RangeInclusive<i32> = 320..=4_096;

#[derive(Clone, Copy, Deserialize)]
#[serde(default)]
pub struct ImageParams {
    theme: Theme,
    width: i32,
    /// The cells are as large as they can be within it.
    height: i32,
}

impl Default for ImageParams {
    fn default() -> Self {
        Self { theme: Theme::Light, width: 960, height: 640 }
    }
}

pub async fn svg(
    question: ReadContext,
    uri: Uri,
    canvas: Result<Query<ImageParams>, QueryRejection>,
) -> ApiResult<impl IntoResponse> {
    let lens = lens(&uri)?;
    let Query(ImageParams { theme, width, height }) = canvas?;
    if !SIDE_LENGTHS.contains(&width) || !SIDE_LENGTHS.contains(&height) {
        return Err(bad(format!("width and height must be from {} to {}", SIDE_LENGTHS.start(), SIDE_LENGTHS.end())));
    }
    let svg = question.compute_with_usage(move |presenter| {
        let scene = scene(presenter, &lens, OutputSize::Drawable)?;
        let layout = Layout::new(&scene, width, height);
        let picture = HeatmapRenderer { scene: &scene, layout: &layout, theme };
        let mut svg = String::new();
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

pub async fn csv(question: ReadContext, uri: Uri) -> ApiResult<impl IntoResponse> {
    let lens = lens(&uri)?;
    let csv = question
        .compute_with_usage(move |presenter| Ok(Table::new(&scene(presenter, &lens, OutputSize::Complete)?).to_csv()))
        .await?;
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"placement.csv\""),
    ];
    Ok((headers, csv))
}

fn lens(uri: &Uri) -> ApiResult<HeatmapQuery> {
    let query = uri.query().unwrap_or_default();
    HeatmapQuery::validate(query).map_err(bad)?;
    Ok(PageUrl::parse(&format!("/placement?{query}")).heatmap)
}

/// Neither has a banner, so a picture that is out of date is marked like an incomplete one.
fn scene(presenter: &Presenter, lens: &HeatmapQuery, extent: OutputSize) -> ApiResult<Scene> {
    let mut placement = presenter.placement(lens, extent);
    if let Some(job) = &placement.unknown_job {
        return Err(ApiError::new(StatusCode::NOT_FOUND, format!("there is no job {job}; name it as NAMESPACE/ID")));
    }
    Arc::make_mut(&mut placement.cells).iter_mut().for_each(|cell| cell.uncertain = !presenter.is_complete());
    Ok(Scene::new(&placement, lens.clone()))
}

fn caption(presenter: &Presenter, scene: &Scene, layout: &Layout) -> Vec<String> {
    let region = &presenter.cluster().region_info.region;
    let at = presenter.as_of().rfc3339();
    let doubt = (!presenter.is_complete()).then(|| "This picture is out of date, or incomplete.".to_owned());
    scene
        .omission_note(layout.node_count())
        .into_iter()
        .chain(doubt)
        .chain([format!("Region {region}, at {at}.")])
        .collect()
}

fn bad(why: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, why)
}
