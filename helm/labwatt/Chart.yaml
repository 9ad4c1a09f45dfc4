apiVersion: v2
name: labwatt
description: Diagnostic models served over gRPC for the least energy
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
