# What every detector shares: the input's scale, YOLOv8's head and loss, and NMS. `--data` sets the classes and bands.
model = dict(
    type="SmallObjectDetector",
    data_preprocessor=dict(type="StackedBatchPreprocessor", mean=[114.0], std=[64.0], pad_size_divisor=32),
    bbox_head=dict(
        type="SmallObjectHead",
        head_module=dict(
            type="SmallObjectHeadModule", num_classes=8, in_channels=[64] * 3, featmap_strides=[8, 16, 32]
        ),
        loss_cls=dict(type="CrossEntropyLoss", use_sigmoid=True, reduction="none", loss_weight=1.5),
        loss_bbox=dict(
            type="mmyolo.IoULoss",
            iou_mode="ciou",
            bbox_format="xyxy",
            reduction="sum",
            loss_weight=7.5,
            return_iou=False,
        ),
        loss_dfl=dict(type="DistributionFocalLoss", reduction="sum", loss_weight=1.5 / 4),
    ),
    train_cfg=dict(assigner=dict(type="SmallObjectAssigner", topk=10, alpha=0.5, beta=6.0)),
    test_cfg=dict(
        multi_label=True, score_thr=0.001, nms_pre=30000, nms=dict(type="nms", iou_threshold=0.6), max_per_img=3000
    ),
)
